package mortise

// How values cross between Go and the host, by the component model's canonical ABI. An address
// is an offset into the plugin's memory.

import (
	"errors"
	"math"
	"strings"
	"time"
	"unsafe"
)

//go:linkname sbrk runtime.sbrk
func sbrk(size uintptr) unsafe.Pointer

// The host writes what it hands over into scratch memory, from which it is copied at once. The
// collector knows nothing of that memory, as it must not run while the host waits for an address.
var scratch struct {
	start, next, end uint32
	isInUse          bool
}

// returned is where the host puts a result that is more than one number.
var returned = reserve(64)

func init() {
	scratch.isInUse = true
}

func reserve(size uint32) uint32 {
	return (uint32(uintptr(sbrk(uintptr(size)+8))) + 7) &^ 7
}

//go:wasmexport cabi_realloc
func realloc(_, _, _, size uint32) uint32 {
	// WASI's adapter asks before Go has started, and keeps what it gets.
	if !scratch.isInUse {
		return reserve(size)
	}
	size = (size + 7) &^ 7
	if scratch.start == 0 || size > scratch.end-scratch.next {
		length := max(2*(scratch.end-scratch.start), size, 1<<16)
		scratch.start = reserve(length)
		scratch.next, scratch.end = scratch.start, scratch.start+length
	}
	scratch.next += size
	return scratch.next - size
}

func freeScratch() {
	scratch.next = scratch.start
}

// The generated code adds with this function. gofmt spaces a + differently in each context, which
// the generator would have to imitate.
func plus(address, offset uint32) uint32 {
	return address + offset
}

func pointerTo[T any](address uint32) *T {
	return (*T)(unsafe.Add(nil, address))
}

func load[T any](address uint32) T {
	return *pointerTo[T](address)
}

func copyString(start, length uint32) string {
	return string(unsafe.Slice(pointerTo[byte](start), length))
}

func loadString(address uint32) string {
	return copyString(load[uint32](address), load[uint32](address+4))
}

func loadError(address uint32) error {
	return errors.New(loadString(address))
}

func loadList[T any](address, itemSize uint32, loadItem func(address uint32) T) []T {
	start, items := load[uint32](address), make([]T, load[uint32](address+4))
	for index := range items {
		items[index] = loadItem(start + uint32(index)*itemSize)
	}
	return items
}

func loadMap(address uint32) map[string]string {
	start, length := load[uint32](address), load[uint32](address+4)
	pairs := make(map[string]string, length)
	for index := range length {
		pairs[loadString(start+index*16)] = loadString(start + index*16 + 8)
	}
	return pairs
}

func orZero[T any](isPresent bool, loadValue func() T) (value T) {
	if isPresent {
		return loadValue()
	}
	return value
}

func storeString(address uint32, text string) {
	text = valid(text)
	start := realloc(0, 0, 1, uint32(len(text)))
	copy(unsafe.Slice(pointerTo[byte](start), len(text)), text)
	*pointerTo[[2]uint32](address) = [2]uint32{start, uint32(len(text))}
}

func storeStrings(texts []string) uint32 {
	start := realloc(0, 0, 4, uint32(len(texts))*8)
	for index, text := range texts {
		storeString(start+uint32(index)*8, text)
	}
	return start
}

func toTime(seconds int64) time.Time {
	return time.Unix(seconds, 0).UTC()
}

// A time.Duration holds at most 292 years, so a longer duration is cut to that.
func toDuration(seconds int64) time.Duration {
	return time.Duration(min(seconds, math.MaxInt64/int64(time.Second))) * time.Second
}

func toSeconds(duration time.Duration) int64 {
	return int64(duration / time.Second)
}

// A Go string may hold any bytes, and the host takes only UTF-8.
func valid(text string) string {
	return strings.ToValidUTF8(text, "?")
}

func toUint32(number int) uint32 {
	return uint32(min(max(number, 0), math.MaxUint32))
}

func toInt32(number int) int32 {
	return int32(min(max(number, math.MinInt32), math.MaxInt32))
}
