fn main() -> std::process::ExitCode {
    stagekeep::bundle::provide();
    stagekeep::cli::main()
}
