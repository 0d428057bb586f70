//! libFuzzer's entry point. `scripts/fuzz` builds it, and names the parser in `FUZZ_TARGET`.
#![cfg_attr(fuzz_parsers, no_main)]

#[cfg(fuzz_parsers)]
libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    use admitwatch::fuzz_targets::{FuzzTarget, TARGETS};

    static TARGET: std::sync::LazyLock<FuzzTarget> = std::sync::LazyLock::new(|| {
        let wanted = std::env::var("FUZZ_TARGET").unwrap_or_default();
        TARGETS
            .into_iter()
            .find(|(name, _)| *name == wanted)
            .expect("FUZZ_TARGET names no parser")
            .1
    });
    TARGET(input);
});

#[cfg(not(fuzz_parsers))]
fn main() {
    eprintln!("Run scripts/fuzz, which builds this with libFuzzer.");
}
