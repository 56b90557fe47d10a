"""How a multilabel tally's cells describe a row: by how many tags it has, and how many were predicted.

LABEL is the number of true tags. PREDICTED is the number of those that were predicted, plus a million for each tag that
was predicted wrongly. So the two are equal just where the prediction is exact, as they are in a multiclass task.
"""

from fourfold.formulas.columns import LABEL, PREDICTED
from fourfold.formulas.metric import Cells
from fourfold.ir.expressions import Expr, column

# More than any row has tags. This is part of a store's format.
WRONG_TAG = 1_000_000


def encode_predicted(hits: Expr, wrong_tags: Expr) -> Expr:
    return (hits + WRONG_TAG * wrong_tags).cast("integer")


def decode_row_cells(tag_count: Expr) -> Cells:
    """One row's own four cells, over all of the `tag_count` tags."""
    true_tags, predicted = column(LABEL).cast("integer"), column(PREDICTED).cast("integer")
    tp, fp = (predicted % WRONG_TAG).cast("float64"), predicted.quotient(WRONG_TAG).cast("float64")
    return Cells(tp=tp, fp=fp, tn=tag_count - true_tags - fp, fn=true_tags - tp)
