"""See pdeml/commands/compare_methods.py, or run this script with --help."""

from pdeml.commands.compare_methods import main

if __name__ == "__main__":
    main()
