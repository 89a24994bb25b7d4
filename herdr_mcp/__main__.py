from herdr_mcp.cli.main import main

main()
