"""One small log as other tools write it. Each way gives the call that its owner would make, and the same numbers."""

import base64
import csv
import gzip
import io
import json
import uuid
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from tests.samples import write

# Counted by hand at 0.5. Of the 24 pairs of a positive and a negative, 20 are in order.
LABELS = [1, 1, 1, 0, 0, 0, 0, 0, 0, 1]
SCORES = [0.9, 0.8, 0.7, 0.75, 0.6, 0.1, 0.2, 0.45, 0.05, 0.4]
ROWS = list(zip(LABELS, SCORES, strict=True))
EXPECTED = {"n": 10, "tp": 3, "fp": 2, "tn": 4, "fn": 1, "roc_auc": 20 / 24}

WRITERS = {}


def writer(function):
    """Register a function that writes the log into a folder, and returns its path and the options to read it."""
    WRITERS[function.__name__] = function
    return function


def json_lines(objects):
    return "".join(json.dumps(each) + "\n" for each in objects)


def by_confidence(score, negative="0", positive="1"):
    """The two classes with their probabilities, the likelier first."""
    return sorted([(negative, round(1 - score, 2)), (positive, score)], key=lambda pair: -pair[1])


@writer
def spark_ml_parquet(folder):
    vector = pa.struct(
        {"type": pa.int8(), "size": pa.int32(), "indices": pa.list_(pa.int32()), "values": pa.list_(pa.float64())}
    )
    probability = pa.array([{"type": 1, "values": [1 - score, score]} for score in SCORES], vector)
    write(folder / "part-00000-c000.snappy.parquet", {"label": list(map(float, LABELS)), "probability": probability})
    write(folder / "_SUCCESS", "")
    return folder, {"score": "probability.values[2]"}


@writer
def spark_ml_json(folder):
    rows = [{"label": float(label), "probability": {"type": 1, "values": [1 - p, p]}} for label, p in ROWS]
    return write(folder / "part-00000-c000.json", json_lines(rows)).parent, {"score": "p=probability.values[2]"}


@writer
def spark_csv(folder):
    texts = [r'"said \"no\", twice"', r'"ends in \""', '""', r'"C:\\a, b"', "plain"] * 2
    rows = [f"{text},{label},{score}\n" for text, (label, score) in zip(texts, ROWS, strict=True)]
    return write(folder / "part-00000", "text,label,score\n" + "".join(rows)).parent, {}


def bigquery_rows():
    return [
        {"label": label, "probs": [{"label": int(name), "prob": p} for name, p in by_confidence(score)]}
        for label, score in ROWS
    ]


@writer
def bigquery_ml_parquet(folder):
    write(folder / "000000000000", pl.DataFrame(bigquery_rows()))
    return folder, {"score": "probs"}


@writer
def bigquery_ml_json(folder):
    """An export writes integers in quotes."""
    rows = bigquery_rows()
    for row in rows:
        for each in (row, *row["probs"]):
            each["label"] = str(each["label"])
    write(folder / "000000000000.gz", gzip.compress(json_lines(rows).encode()))
    return folder, {"score": "probs"}


def write_sagemaker(folder, format_output):
    captures = [
        {
            "captureData": {
                "endpointInput": {"data": base64.b64encode(b"1,2").decode(), "encoding": "BASE64"},
                "endpointOutput": {"data": format_output(score), "mode": "OUTPUT"},
            },
            "eventMetadata": {"eventId": str(uuid.UUID(int=index)), "inferenceId": f"i{index}"},
        }
        for index, score in enumerate(SCORES)
    ]
    truths = [
        {"groundTruthData": {"data": str(label), "encoding": "CSV"}, "eventMetadata": {"eventId": f"i{index}"}}
        for index, label in enumerate(LABELS)
    ]
    write(folder / "capture/2026/03/01/09/00-00-000-a.jsonl", json_lines(captures))
    return {
        "labels": write(folder / "truth/a.jsonl", json_lines(truths)).parent,
        "label": "groundTruthData.data",
        "id": "eventMetadata.inferenceId",
        "label_id": "eventMetadata.eventId",
    }


@writer
def sagemaker_capture_of_csv(folder):
    options = write_sagemaker(folder, lambda score: f"{score}\n")
    return folder / "capture", options | {"score": "captureData.endpointOutput.data"}


@writer
def sagemaker_capture_of_class_and_score(folder):
    options = write_sagemaker(folder, lambda score: f"{round(score)},{score}\n")
    return folder / "capture", options | {"score": "p=split_part(captureData.endpointOutput.data, ',', 2)"}


@writer
def sagemaker_capture_of_json(folder):
    options = write_sagemaker(folder, lambda score: json.dumps({"predictions": [{"score": score}]}))
    return folder / "capture", options | {"score": "captureData.endpointOutput.data->>'$.predictions[0].score'"}


@writer
def sagemaker_batch_transform(folder):
    rows = [{"label": label, "SageMakerOutput": {"probabilities": [1 - score, score]}} for label, score in ROWS]
    return write(folder / "in.jsonl.out", json_lines(rows)).parent, {"score": "SageMakerOutput.probabilities[2]"}


@writer
def vertex_batch_prediction(folder):
    rows = []
    for label, score in ROWS:
        names, confidences = zip(*by_confidence(score, "stay", "churn"), strict=True)
        prediction = {"ids": ["7", "8"], "displayNames": names, "confidences": confidences}
        rows.append({"instance": {"label": ["stay", "churn"][label]}, "prediction": prediction})
    write(folder / "prediction.results-00000-of-00002", json_lines(rows[:5]))
    write(folder / "prediction.results-00001-of-00002", json_lines(rows[5:]))
    write(folder / "prediction.errors-00000-of-00001", '{"instance": {}, "error": "timed out"}\n')
    return folder, {"label": "instance.label", "score": "prediction.confidences", "positive": "churn"}


@writer
def vertex_table(folder):
    predicted = [{"classes": ["1", "0"], "scores": [score, 1 - score]} for score in SCORES]
    return write(folder / "a.parquet", {"label": LABELS, "predicted": predicted}), {"score": "predicted.scores"}


@writer
def hugging_face_pipeline(folder):
    """The labels are a ClassLabel's integers, and the pipeline names its classes."""
    rows = [
        {
            "text": "cut \ud83d",
            "label": label,
            "output": [{"label": name, "score": p} for name, p in by_confidence(score, "NEGATIVE", "POSITIVE")],
        }
        for label, score in ROWS
    ]
    return write(folder / "a.jsonl", json_lines(rows)), {"score": "output['POSITIVE']"}


@writer
def onnx_map(folder):
    maps = pa.array([[(0, 1 - score), (1, score)] for score in SCORES], pa.map_(pa.int64(), pa.float32()))
    return write(folder / "a.parquet", {"label": LABELS, "probabilities": maps}), {"score": "probabilities[1]"}


@writer
def map_by_name(folder):
    maps = pa.array([by_confidence(score, "no", "it's") for score in SCORES], pa.map_(pa.string(), pa.float64()))
    return write(folder / "a.parquet", {"label": LABELS, "p": maps}), {"score": "s=p['it''s']"}


@writer
def fixed_size_list(folder):
    pairs = pa.array([[1 - score, score] for score in SCORES], pa.list_(pa.float32(), 2))
    return write(folder / "a.parquet", {"label": LABELS, "proba": pairs}), {"score": "proba[2]"}


@writer
def pandas_csv_of_lists(folder):
    frame = pd.DataFrame({"label": [*LABELS, None], "proba": [[1 - p, p] for p in [*SCORES, 0.5]]})
    return write(folder / "a.csv", frame.to_csv()), {"score": "proba[2]"}


@writer
def python_json_with_nan(folder):
    rows = [{"label": label, "score": score, "age": float("nan")} for label, score in [*ROWS, (1, float("nan"))]]
    return write(folder / "a.jsonl", json_lines(rows)), {}


@writer
def numpy_savetxt(folder):
    np.savetxt(folder / "a.txt", np.array(ROWS), header="label score")
    return folder, {}


@writer
def numpy_savetxt_with_commas(folder):
    np.savetxt(folder / "a.csv", np.array(ROWS), delimiter=",", header="label,score")
    return folder, {}


@writer
def r_write_table(folder):
    rows = [f'"{index + 1}" "{["no", "yes"][label]}" {score}\n' for index, (label, score) in enumerate(ROWS)]
    return write(folder / "a.txt", '"label" "score"\n' + "".join(rows) + '"11" NA 0.5\n'), {}


@writer
def r_write_csv2(folder):
    rows = [f'"{index}";"NA";{label};{str(score).replace(".", ",")}\n' for index, (label, score) in enumerate(ROWS)]
    return write(folder / "a.csv", '"";"country";"label";"score"\n' + "".join(rows) + '"10";NA;NA;NA\n'), {}


@writer
def tsv_with_no_quoting(folder):
    texts = ['"so it begins', "ok", 'and ends"', '"Best" film', 'a 5" disk', '"open', "ok", '""', "ok", '"last']
    rows = [f"{text}\t{label}\t{score}\t{text}\n" for text, (label, score) in zip(texts, ROWS, strict=True)]
    return write(folder / "a.tsv", "first\tlabel\tscore\tsecond\n" + "".join(rows)), {}


@writer
def tsv_with_quoted_lines(folder):
    file = io.StringIO()
    csv.writer(file, delimiter="\t").writerows([("text", "label", "score"), *(('a\n"b"\tc', *row) for row in ROWS)])
    return write(folder / "a.tsv", file.getvalue()), {}


@writer
def kaggle_submission(folder):
    ids = list(range(10))
    solution = write(folder / "solution.csv", pl.DataFrame({"Id": ids, "Survived": LABELS}).write_csv())
    submission = write(folder / "submission.csv", pl.DataFrame({"Id": ids, "Survived": SCORES}).write_csv())
    return submission, {"labels": solution, "id": "Id", "label": "Survived", "score": "Survived"}


def join_by_id(folder, ids, written_ids):
    labels = write(folder / "labels.csv", pl.DataFrame({"id": written_ids, "label": LABELS}).write_csv())
    return write(folder / "log.parquet", {"id": ids, "score": SCORES}), {"labels": labels, "id": "id"}


@writer
def uuid_ids(folder):
    ids = [uuid.UUID(int=2**127 + index) for index in range(10)]
    return join_by_id(folder, pa.array([each.bytes for each in ids], pa.uuid()), list(map(str, ids)))


@writer
def hash_ids(folder):
    ids = [bytes([255 * (index % 2), index]) for index in range(10)]  # Half of them happen to be UTF-8.
    return join_by_id(folder, pa.array(ids, pa.binary(2)), [each.hex() for each in ids])


@writer
def long_decimal_ids(folder):
    ids = [10**24 + index for index in range(10)]
    return join_by_id(folder, pa.array(map(Decimal, ids), pa.decimal128(38, 9)), list(map(str, ids)))


@writer
def ids_from_r(folder):
    return join_by_id(
        folder, list(range(99_995, 100_005)), [f"{n}".replace("100000", "1e+05") for n in range(99_995, 100_005)]
    )


@writer
def duckdb_types(folder):
    """JSON that is used, beside a VARIANT and others that are not."""
    rows = pl.DataFrame({"label": LABELS, "score": SCORES})  # noqa: F841 (DuckDB reads it by name.)
    columns = "label, {'p': score}::JSON AS response, score::VARIANT AS v, uuid() AS u, INTERVAL 1 DAY AS i"
    duckdb.sql(f"SELECT {columns} FROM rows").write_parquet(str(folder / "a.parquet"))
    return folder, {"score": "p=json_extract_string(response, '$.p')::DOUBLE"}


@writer
def partitions_named_like_markers(folder):
    for name, rows in (("payment.success", ROWS[:4]), ("upload.done", ROWS[4:7]), ("file.crc", ROWS[7:])):
        write(folder / f"event={name}/a.parquet", pl.DataFrame(rows, ["label", "score"], orient="row"))
    return folder, {}


writers = pytest.mark.parametrize("write_log", WRITERS.values(), ids=WRITERS)


def assert_expected(result):
    assert result.select(*EXPECTED).rows(named=True) == [pytest.approx(EXPECTED)]
