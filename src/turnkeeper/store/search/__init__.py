"""The search of ended turns. Text is analysed and ranked here, so that both databases give the same results."""
