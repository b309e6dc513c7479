from hypothesis import given
from hypothesis import strategies as st

from backends.process.capture import Capture


@given(st.lists(st.binary(max_size=50)))
def test_a_capture_keeps_the_start_and_the_end(chunks):
    capture, whole = Capture(20), b"".join(chunks)
    for chunk in chunks:
        capture.add(chunk)
    note = f"\n[… {len(whole) - 20:,} bytes left out …]\n".encode()
    assert capture.bytes() == (whole if len(whole) <= 20 else whole[:10] + note + whole[-10:])
