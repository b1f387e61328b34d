from jaxrs._cli.main import main

main()
