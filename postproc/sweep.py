"""See pdeml/commands/sweep.py, or run this script with --help."""

from pdeml.commands.sweep import main

if __name__ == "__main__":
    main()
