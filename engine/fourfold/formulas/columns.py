"""The columns of a tally, and of the tables on the way from it to a result.

They all start with `ff_`, which a key may not, so that they never meet a user's names.
"""

PREFIX = "ff_"

SLICE = "ff_slice"  # Which grouping a row belongs to.
LABEL = "ff_label"  # The label as the log spells it.
PREDICTED = "ff_predicted"  # The prediction as the log spells it, or which side of the threshold the score is on.
ACTUAL = "ff_actual"  # Whether the label is positive; null when it is neither.
FLAGGED = "ff_flagged"  # Whether the prediction is positive; null when it is neither.
CLASS = "ff_class"
SCORE = "ff_score"  # A score, or the lower edge of its bin.
BAND = "ff_band"  # The calibration bin, from 0; OUTSIDE for a score that is no probability.
RANK = "ff_rank"  # The place of the true class among the class scores, from 1.
SCORED = "ff_scored"  # Whether the row has a score, where that does not follow from PREDICTED.
STRAYS = "ff_strays"  # Whether the score is outside 0..1, where the threshold is the default one.

ROWS = "ff_rows"
WEIGHT = "ff_weight"
SQUARES = "ff_squares"  # The sum of squared weights.
SCORE_SUM = "ff_score_sum"
SCORE_SQUARES = "ff_score_squares"
LOSS_IF_POSITIVE = "ff_loss_if_positive"
LOSS_IF_NEGATIVE = "ff_loss_if_negative"
CLASS_LOSS = "ff_class_loss"  # Log loss, where there is a score per class.
CLASS_ERROR = "ff_class_error"  # Squared error, where there is a score per class.

OUTSIDE = -1

CELLS = ("tp", "fp", "tn", "fn")
ACCOUNTS = ("n", "unlabelled", "unscored")
