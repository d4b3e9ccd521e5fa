def pytest_addoption(parser):
    parser.addoption("--board", dest="hil_board", metavar="NAME", help="the same as --hil-board")
