fn main() -> std::process::ExitCode {
    stagekeep::cli::main()
}
