"""See pdeml/commands/render.py, or run this script with --help."""

from pdeml.commands.render import main

if __name__ == "__main__":
    main()
