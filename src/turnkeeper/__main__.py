"""`python -m turnkeeper`."""

from turnkeeper.interfaces.cli import main

if __name__ == "__main__":
    main()
