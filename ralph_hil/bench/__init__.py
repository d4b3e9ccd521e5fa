"""One path to every board: a pyOCD probe and a pyserial port, with the locks and limits around them."""
