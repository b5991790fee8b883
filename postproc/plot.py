"""See pdeml/commands/plot.py, or run this script with --help."""

from pdeml.commands.plot import main

if __name__ == "__main__":
    main()
