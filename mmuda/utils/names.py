"""What the command line offers before it has imported anything."""

LABEL_FREE_SCORES = ("entropy", "information", "bnm", "snd", "dev", "class_ami", "mixval", "ensv")
