//! Certificates and keys.

mod key_pair;
mod reload;

pub use key_pair::KeyPair;
pub use reload::{FileError, Reloading};
