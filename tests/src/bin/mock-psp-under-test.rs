//! The real `mock-psp`, linked here for the same reason as `semel-under-test`.

fn main() -> anyhow::Result<()> {
    mock_psp::cli::main()
}
