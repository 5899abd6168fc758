"""The brain that other programs share: its report files, baselines and conductor.log."""
