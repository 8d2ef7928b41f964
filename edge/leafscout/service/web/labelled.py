"""The pictures that a grower has labelled, as FOLDER/label/finding.jpg: the layout that `learn` takes."""

import re
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from leafscout.core.errors import LeafscoutError
from leafscout.core.files import replacing
from leafscout.core.labels import NO_LEAF_LABEL, label_for

_LONGEST_LABEL = 60


class LabelledPictures:
    """A finding's picture lies in one folder at most."""

    def __init__(self, folder: Path, model_labels: Sequence[str]) -> None:
        self.folder, self._model_labels = folder, model_labels
        self._lock = threading.Lock()

    def labels(self) -> list[str]:
        """Return the model's labels, one for what is no leaf, and those that the grower has added."""
        added = sorted(path.name for path in self._folders())
        return list(dict.fromkeys([*self._model_labels, NO_LEAF_LABEL, *added]))

    def labels_of(self, finding_ids: Sequence[str]) -> dict[str, str]:
        """Return the label of each of these findings that has one."""
        return {
            finding_id: folder.name
            for folder in self._folders()
            for finding_id in finding_ids
            if (folder / _file_name(finding_id)).exists()
        }

    def save(self, finding_id: str, typed: str, jpeg: bytes | None) -> None:
        """File a picture, taking it from any other label's folder. Without `jpeg`, the filed one moves."""
        name = _file_name(finding_id)
        with self._changing():
            path, filed = self.folder / self.spelling_of(typed) / name, self._copies(name)
            if not (jpeg := jpeg or (filed[0].read_bytes() if filed else None)):
                raise LeafscoutError("this finding's picture is no longer kept")
            with replacing(path) as partial:
                partial.write_bytes(jpeg)
            _delete(copy for copy in filed if copy != path)

    def remove(self, finding_id: str) -> None:
        """Take a picture's label back."""
        with self._changing():
            _delete(self._copies(_file_name(finding_id)))

    def spelling_of(self, typed: str) -> str:
        """Keep a known label as it is spelt. Any other text becomes plain words, as `learn` would read it."""
        if typed in self.labels() and re.fullmatch(r"[^./][^/]*", typed):
            return typed
        if len(label := label_for(typed)) > _LONGEST_LABEL:
            raise LeafscoutError(f"a label names a folder: use at most {_LONGEST_LABEL} characters")
        return label

    @contextmanager
    def _changing(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except OSError as error:
            raise LeafscoutError(
                f"cannot save in {self.folder} ({error.strerror}): check its permissions and the disk"
            ) from error

    def _copies(self, name: str) -> list[Path]:
        return [folder / name for folder in self._folders() if (folder / name).exists()]

    def _folders(self) -> Iterable[Path]:
        return [path for path in self.folder.glob("[!.]*") if path.is_dir()]


def _delete(pictures: Iterable[Path]) -> None:
    for picture in pictures:
        picture.unlink()
        # A mistyped label leaves the list with its last picture.
        if not any(picture.parent.iterdir()):
            picture.parent.rmdir()


def _file_name(finding_id: str) -> str:
    return re.sub(r"[^\w-]", "_", finding_id) + ".jpg"
