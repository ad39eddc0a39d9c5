"""What stands in for other tools: one package for each, with its series and its flags."""
