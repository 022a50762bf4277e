fn main() -> std::process::ExitCode {
    sluice_operator::cli::main()
}
