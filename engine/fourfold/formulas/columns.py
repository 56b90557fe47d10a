"""The names of the columns of a tally, and of the tables between a tally and a result.

They start with `ff_`, which a key's name may not, so they never clash with a user's columns. A store keeps these names
in its files: changing a value here changes the store's format.
"""

PREFIX = "ff_"

# What a tally is grouped by
GROUPING = "ff_slice"  # Which grouping a row belongs to.
LABEL = "ff_label"  # The label as the log has it.
PREDICTED = "ff_predicted"  # The prediction as the log has it, or whether the score reaches the threshold.
ACTUAL = "ff_actual"  # Whether the label is positive; null when it is neither positive nor negative.
FLAGGED = "ff_flagged"  # Whether the prediction is positive; null when it is neither.
CLASS = "ff_class"
SCORE = "ff_score"  # A score, or the lower edge of its bin.
CALIBRATION_BIN = "ff_band"  # The calibration bin, from 0, or NOT_A_PROBABILITY.
TRUE_CLASS_RANK = "ff_rank"  # The rank of the true class among the class scores, from 1.
SCORED = "ff_scored"  # Whether the row has a score, where that does not follow from PREDICTED.
HAS_PREDICTION = "ff_has_prediction"  # In a pair, whose PREDICTED is null where either model has no prediction.
SCORE_OUT_OF_RANGE = "ff_out_of_range"  # Whether the score is outside 0..1, where the threshold is the default one.

# What a tally sums
ROWS = "ff_rows"
WEIGHT = "ff_weight"
SQUARED_WEIGHT = "ff_squares"
SCORE_SUM = "ff_score_sum"
SCORE_SQUARES = "ff_score_squares"
LOSS_IF_POSITIVE = "ff_loss_if_positive"  # Log loss, if the label turns out to be the positive class.
LOSS_IF_NEGATIVE = "ff_loss_if_negative"
CLASS_LOSS = "ff_class_loss"  # Log loss, where there is a score per class.
CLASS_ERROR = "ff_class_error"  # Squared error, where there is a score per class.

# The calibration bin of a score outside 0..1.
NOT_A_PROBABILITY = -1

# Columns of a result
MODEL = "model"
AVERAGE = "average"
CELLS = ("tp", "fp", "tn", "fn")
ROW_COUNTS = ("n", "unlabelled", "unscored")
