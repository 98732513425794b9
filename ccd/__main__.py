from ccd.cli.app import main

main()
