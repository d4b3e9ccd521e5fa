"""The fixture with a sensor that the test controls. On a real board these are skipped."""

import pytest


@pytest.mark.parametrize(("temperature_c", "humidity_percent"), [(-39.99, 0), (124.99, 100), (22.18, 41.81)])
def test_frames_carry_what_the_sensor_feels(hil, hil_sensor, temperature_c, humidity_percent):
    hil_sensor.temperature_c, hil_sensor.humidity_percent = temperature_c, humidity_percent
    assert hil.frame().values == pytest.approx({"temperature": temperature_c, "humidity": humidity_percent})


@pytest.mark.parametrize("word", ["temperature", "humidity"])
def test_a_reading_with_a_bad_crc_is_not_reported(hil, hil_sensor, word):
    hil_sensor.corrupt_crc = word
    assert hil.listen(1.5) == []
    assert len(hil_sensor.readings) == 2

    hil_sensor.corrupt_crc = None
    assert len(hil.listen(1)) == 1


def test_reports_pause_while_the_sensor_is_unplugged(hil, hil_sensor):
    hil.frame()
    hil_sensor.present = False
    assert hil.listen(1.5) == []

    hil_sensor.present, hil_sensor.temperature_c = True, -5
    assert hil.frame().values["temperature"] == pytest.approx(-5)


def test_reports_go_on_after_a_reset_in_mid_read(hil, hil_sensor):
    while not hil_sensor.readings:
        assert hil.now_s < 1
        hil.listen(0.00002)
    hil.listen(0.00002)  # The sensor now holds SDA low for the first bit of its reply.

    hil.reset()

    assert hil.frame(timeout_s=1.1).values["temperature"] == pytest.approx(hil_sensor.temperature_c)
