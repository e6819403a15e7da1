fn main() -> anyhow::Result<()> {
    mock_psp::cli::main()
}
