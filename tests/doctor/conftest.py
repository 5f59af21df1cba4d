import pytest

pytest.register_assert_rewrite("doctor_patient")


@pytest.fixture
def patient(cleanup, tmp_path):
    from doctor_patient import Patient

    return Patient(cleanup, tmp_path)
