"""How a fitted model does on some rows: its scores, its checks and what its columns do."""
