fn main() -> std::process::ExitCode {
    admitwatch::run()
}
