fn main() -> std::process::ExitCode {
    semel::main()
}
