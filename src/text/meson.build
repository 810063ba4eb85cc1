# No part of the library: the command and the graph example each compile it in.
text_sources = files('lines.c')
text_include = include_directories('..')
