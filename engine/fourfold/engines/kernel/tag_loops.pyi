from fourfold.engines.kernel.dictionary import Array

def match_tags(
    true_lengths: Array, true_codes: Array, predicted_lengths: Array, predicted_codes: Array, is_counted: Array
) -> tuple[Array, Array, Array, Array, Array, Array]: ...
