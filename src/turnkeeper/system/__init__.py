"""The machine underneath: time, threads, files, child processes and the network."""
