// A goroutine that only a signal can preempt, a garbage collector that needs it to stop, and calls into C.
package main

// static long twice(long n) { return 2 * n; }
import "C"

import (
	"fmt"
	"os"
	"runtime"
	"sync/atomic"
)

var isOver atomic.Bool

func faults() (recovered bool) {
	defer func() { recovered = recover() != nil }()
	var nothing *int
	return *nothing == 0
}

func main() {
	go func() {
		for !isOver.Load() {
		}
	}()
	sum := 0
	for i := 0; i < 80; i++ {
		runtime.GC()
		sum += int(C.twice(C.long(i)))
	}
	isOver.Store(true)
	fmt.Println(sum, faults())
	os.Exit(3)
}
