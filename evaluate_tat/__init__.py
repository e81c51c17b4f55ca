"""Agreement, validity and fairness statistics.

`evaluate.load(evaluate_tat.PATH)` loads the metric from any working directory.
"""

from pathlib import Path

PATH = str(Path(__file__).parent)
