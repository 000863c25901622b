"""The tokens that every vocabulary begins with: padding, and the end of a sequence."""

PAD, EOS = "<pad>", "<EOS>"
PAD_ID, EOS_ID = 0, 1
RESERVED_TOKENS = [PAD, EOS]
NUM_RESERVED_TOKENS = len(RESERVED_TOKENS)
