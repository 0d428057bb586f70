//! The exit statuses that all commands share. What 0 and 1 mean depends on the command.

/// The command could not do its job.
pub const COULD_NOT_CHECK: u8 = 2;
/// What a shell reports for a process that Ctrl-C ended.
pub const INTERRUPTED: u8 = 130;
