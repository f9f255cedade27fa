"""Tensors pass between PyTorch and Sampan without a copy, and live exactly as long as either side needs them."""

import ctypes
import sys
import unittest
import weakref
from pathlib import Path

import numpy as np
import torch

module = ctypes.PyDLL(str(Path(sys.argv[1]) / "dlpack_module.so"))
python = ctypes.pythonapi
for function, result, arguments in [
    (module.transposed, ctypes.c_void_p, [ctypes.c_void_p, ctypes.c_char_p]),
    (module.made_here, ctypes.c_void_p, []),
    (module.error_message, ctypes.c_char_p, []),
    (module.bytes_in_use, ctypes.c_size_t, []),
    (python.PyCapsule_GetPointer, ctypes.c_void_p, [ctypes.py_object, ctypes.c_char_p]),
    (python.PyCapsule_SetName, ctypes.c_int, [ctypes.py_object, ctypes.c_char_p]),
    (python.PyCapsule_New, ctypes.py_object, [ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p]),
]:
    function.restype, function.argtypes = result, arguments
FRESH, USED = b"dltensor", b"used_dltensor"


def received(pointer):
    return torch.from_dlpack(python.PyCapsule_New(pointer, FRESH, None))


def transposed(array, type_name="float32"):
    capsule = array.__dlpack__()
    pointer = module.transposed(python.PyCapsule_GetPointer(capsule, FRESH), type_name.encode())
    if pointer is None:
        raise ValueError(module.error_message().decode())
    python.PyCapsule_SetName(capsule, USED)
    return received(pointer)


class DlpackTest(unittest.TestCase):
    def test_views_of_every_type_keep_their_memory(self):
        for name in ("float32", "bfloat16", "float16", "int64", "uint8", "bool"):
            view = (torch.arange(30) % 7).to(getattr(torch, name)).reshape(3, 10)[1:, 2::3]
            back = transposed(view, name)
            self.assertEqual((back.dtype, back.data_ptr()), (view.dtype, view.data_ptr()))
            self.assertTrue(torch.equal(back, view.T))
        self.assertEqual(transposed(torch.zeros(2, 0)).shape, (0, 2))

    def test_each_side_lets_go_once_the_other_is_done(self):
        array = np.ones((2, 3), np.float32)
        alive = weakref.ref(array)
        back = transposed(array)
        del array
        self.assertIsNotNone(alive())
        del back
        self.assertIsNone(alive())

        ours = received(module.made_here())
        self.assertEqual(ours.tolist(), [1, 2, 3])
        self.assertGreater(module.bytes_in_use(), 0)
        del ours
        self.assertEqual(module.bytes_in_use(), 0)

    def test_what_does_not_fit_is_refused(self):
        for array, message in [
            (torch.zeros(2, 2, dtype=torch.int32), "needs float, but got DLPack's type code 0 with 1 x 32 bits"),
            (torch.zeros(3, 2), r"needs \[2, dyn\], but got \[3, 2\]"),
            (np.zeros((2, 2), np.float32)[::-1], "axis 0 runs backward"),
        ]:
            with self.assertRaisesRegex(ValueError, message):
                transposed(array)


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
