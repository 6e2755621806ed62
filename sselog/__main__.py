from sselog.cli import main

main()
