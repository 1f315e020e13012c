from schwinger.cli.app import main

main()
