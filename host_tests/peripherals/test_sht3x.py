import pytest

from ralph_hil.sim.devices.i2c_bus import I2cBus
from ralph_hil.sim.devices.sht3x import READINGS_KEPT, Sht3x
from ralph_hil.sim.devices.sht3x_commands import MEASUREMENTS

AT_25_C_AND_50_PERCENT = bytes.fromhex("666693 8000a2")


class Master:
    def __init__(self):
        self.now_s = 0.0
        self.sensor = Sht3x(lambda: self.now_s)
        self.sensor.temperature_c, self.sensor.humidity_percent = 25, 50
        self.bus = I2cBus(lambda: self.now_s)
        self.bus.devices.append(self.sensor)

    def send(self, code, data=b"", then_wait_s=0.002):
        accepted = self.bus.address(0x88) and all(map(self.bus.write, code.to_bytes(2, "big") + data))
        self.now_s += then_wait_s
        return accepted

    def read(self, count=6):
        return bytes(self.bus.read() for _ in range(count)) if self.bus.address(0x89) else None

    def status(self):
        assert self.send(0xF32D)
        return int.from_bytes(self.read(2), "big")


@pytest.fixture
def master():
    return Master()


@pytest.mark.parametrize(("code", "duration_s"), [(0x2400, 0.0125), (0x240B, 0.0045), (0x2416, 0.0025)])
def test_a_single_shot_is_refused_until_done_and_given_once(master, code, duration_s):
    master.send(code, then_wait_s=duration_s - 1e-4)
    assert master.read() is None
    assert "still measuring" in str(master.bus.transfers[-1])
    master.now_s += 2e-4
    assert master.read() == AT_25_C_AND_50_PERCENT
    assert master.read() is None


@pytest.mark.parametrize(("wait_s", "is_taken"), [(0.0001, False), (0.0007, True)])
def test_a_command_after_a_reset_needs_most_of_one_tick(master, wait_s, is_taken):
    master.now_s = 1.0
    master.send(0x30A2, then_wait_s=wait_s)
    assert master.send(0x2130, then_wait_s=0.02) == is_taken
    master.send(0xE000)
    assert (master.read() is not None) == is_taken
    assert ("not in periodic mode" in str(master.bus.transfers[-1])) != is_taken


def test_a_stretching_command_acknowledges_early_and_holds_the_clock(master):
    master.send(0x2C06, then_wait_s=0.0025)
    assert not master.bus.address(0x88)
    assert master.bus.address(0x89)
    assert master.bus.stretch_s() == pytest.approx(0.010)
    assert master.sensor.readings[-1].time_s == pytest.approx(0.0125)


@pytest.mark.parametrize("code", MEASUREMENTS)
def test_every_measurement_command_gives_a_result(master, code):
    assert master.send(code, then_wait_s=0.016)
    assert master.read() == AT_25_C_AND_50_PERCENT


def test_periodic_mode_gives_the_air_as_it_was_when_measured(master):
    master.send(0x2130, then_wait_s=3.5)
    master.sensor.temperature_c = -10
    master.send(0xE000)
    assert master.read() == AT_25_C_AND_50_PERCENT
    assert master.sensor.readings[-1].measured_s == pytest.approx(3.0125)
    master.send(0xE000, then_wait_s=0.1)
    assert master.read() is None
    master.now_s += 0.5
    assert master.read()
    assert master.sensor.readings[-1].temperature_c == pytest.approx(-10, abs=0.002)


def test_the_status_shows_fresh_periodic_data_where_sensirions_driver_looks(master):
    master.send(0x2126, then_wait_s=0.001)
    assert not master.status() >> 6 & 15
    master.now_s += 0.005
    assert master.status() >> 6 & 15
    assert master.send(0xE000) and master.read()
    assert not master.status() >> 6 & 15


@pytest.mark.parametrize(("code", "last_result"), [(0x3093, None), (0x2400, AT_25_C_AND_50_PERCENT)])
def test_a_break_or_a_single_shot_ends_periodic_mode(master, code, last_result):
    master.send(0x2737)
    assert master.send(code, then_wait_s=1)
    assert master.read() == last_result
    master.now_s += 1
    assert master.read() is None


def test_the_status_follows_heater_clear_bad_commands_and_resets(master):
    assert master.status() == 0x8010
    assert master.send(0x3041) and master.send(0x306D)
    assert master.status() == 0x2000
    assert not master.send(0x1234)
    assert master.status() == 0x2002
    assert master.send(0x3066)
    assert master.status() == 0
    assert master.bus.address(0) and master.bus.write(6)
    master.now_s += 0.002
    assert master.status() == 0x8010


@pytest.mark.parametrize("code", [0x30A2, 0x3093, 0x3041])
def test_a_command_that_follows_too_soon_is_refused(master, code):
    master.send(code, then_wait_s=0.0002)
    assert not master.send(0x2400)
    assert master.send(0x2400)


def test_an_alert_limit_needs_its_crc(master):
    assert not master.send(0x611D, bytes.fromhex("beef00"))
    assert master.status() & 1
    assert master.send(0x611D, bytes.fromhex("beef92")) and master.send(0xE11F)
    assert master.read(3) == bytes.fromhex("beef92")


@pytest.mark.parametrize(("word", "index"), [("temperature", 2), ("humidity", 5)])
def test_corruption_spoils_one_crc_even_if_it_ends_before_the_read(master, word, index):
    master.sensor.corrupt_crc = word
    master.send(0x2130, then_wait_s=0.02)
    master.sensor.corrupt_crc = None
    reply = master.read()
    assert [at for at in range(6) if reply[at] != AT_25_C_AND_50_PERCENT[at]] == [index]
    assert master.sensor.readings[-1].corrupt_crc == word


def test_unplugging_loses_periodic_mode(master):
    master.send(0x2737, then_wait_s=1)
    master.sensor.present = False
    assert not master.send(0xE000)
    master.sensor.present = True
    master.now_s += 1
    assert master.send(0xE000)
    assert master.read() is None


def test_values_saturate_and_the_logs_are_bounded(master):
    master.sensor.temperature_c, master.sensor.humidity_percent = 500, -5
    for _ in range(READINGS_KEPT + 1):
        master.send(0x2416, then_wait_s=0.003)
        reply = master.read()
    assert reply == bytes.fromhex("ffffac 000081")
    assert len(master.sensor.readings) == READINGS_KEPT
    assert len(master.bus.transfers) < 100
