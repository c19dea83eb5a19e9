from fedcwan.cli import main

main()
