from dilo_backend.cli import main

main()
