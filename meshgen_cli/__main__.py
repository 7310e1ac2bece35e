from meshgen_cli.main import main

main()
