"""The passes of a build. Each takes its items as far as the known answers allow."""
