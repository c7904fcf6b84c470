"""deface's detector at its command's threshold, in an environment of its own. Prints a line of boxes for each photo."""

import contextlib
import sys

import imageio.v2 as imageio
from deface.centerface import CenterFace

if __name__ == "__main__":
    with contextlib.redirect_stdout(sys.stderr):
        detector = CenterFace()
    for photo in sys.argv[1:]:
        print(*detector(imageio.imread(photo), threshold=0.2)[0][:, :4].ravel())
