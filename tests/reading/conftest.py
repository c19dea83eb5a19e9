from itertools import count

import pytest


@pytest.fixture
def save(tmp_path):
    """Writes a DataFrame, text or bytes to a new file."""
    numbers = count()

    def write(content, suffix=".csv"):
        path = tmp_path / f"table{next(numbers)}{suffix}"
        content = content if isinstance(content, str | bytes) else content.to_csv(index=False)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write
