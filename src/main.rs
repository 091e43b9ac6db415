fn main() -> std::process::ExitCode {
    topo::cli::main()
}
