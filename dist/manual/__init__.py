"""Makes the man pages and shell completions from the commands' --help and the pages in docs/."""
