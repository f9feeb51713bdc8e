/* Exports what CPython of the version VERSION does, but its runtime is a ring of pointers that leads to no frame. */
const unsigned long Py_Version = VERSION;
void *_PyRuntime[64], *PyCode_Type[4];

void PyEval_EvalFrameEx(void) {}

__attribute__((noinline)) void _PyEval_EvalFrameDefault(void)
{
    for (volatile long i = 0; i < 500000000; i++) {}
}

int main(void)
{
    for (int i = 0; i < 64; i++)
        _PyRuntime[i] = _PyRuntime;
    _PyEval_EvalFrameDefault();
    return 0;
}
