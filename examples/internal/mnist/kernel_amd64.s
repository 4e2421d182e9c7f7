//go:build !purego

#include "go_asm.h"
#include "textflag.h"

// Both functions walk the exemplars with SI and the queries with DI, count the
// exemplars left in CX, and store at DX. BX is the end of the current exemplar.

// AHEAD is how many bytes ahead exemplars are requested from memory. A prefetch
// never faults, so it may pass the end of the block.
#define AHEAD 4096

// LOAD widens the i-th 16 pixels at SI into Y8.
#define LOAD(i) VPMOVZXBW (i*16)(SI), Y8

// MULADD adds the products of Y8 and the i-th 16 pixels at DI to the eight
// partial sums in sum.
#define MULADD(i, sum) VPMADDWD (i*32)(DI), Y8, Y9; VPADDD Y9, sum, sum

// func dot1(query *[Pixels]int16, block []Image, dots []int32)
TEXT ·dot1(SB), NOSPLIT, $0-56
	MOVQ block_base+8(FP), SI
	MOVQ block_len+16(FP), CX
	MOVQ dots_base+32(FP), DX

exemplar:
	MOVQ  query+0(FP), DI
	LEAQ  const_Pixels(SI), BX
	VPXOR Y0, Y0, Y0

pixels: // 7 rounds of 7 steps of 16 pixels
	PREFETCHT0 AHEAD(SI)
	PREFETCHT0 (AHEAD+64)(SI)
	LOAD(0); MULADD(0, Y0)
	LOAD(1); MULADD(1, Y0)
	LOAD(2); MULADD(2, Y0)
	LOAD(3); MULADD(3, Y0)
	LOAD(4); MULADD(4, Y0)
	LOAD(5); MULADD(5, Y0)
	LOAD(6); MULADD(6, Y0)
	ADDQ $(7*16), SI
	ADDQ $(7*32), DI
	CMPQ SI, BX
	JB   pixels

	// Fold the eight partial sums into one.
	VEXTRACTI128 $1, Y0, X1
	VPADDD       X1, X0, X0
	VPHADDD      X0, X0, X0
	VPHADDD      X0, X0, X0
	VMOVD        X0, (DX)

	ADDQ $4, DX
	DECQ CX
	JNZ  exemplar
	VZEROUPPER
	RET

// func dot8(queries *[Pixels / step][lanes][step]int16, block []Image, dots []int32)
TEXT ·dot8(SB), NOSPLIT, $0-56
	MOVQ block_base+8(FP), SI
	MOVQ block_len+16(FP), CX
	MOVQ dots_base+32(FP), DX

exemplar:
	MOVQ  queries+0(FP), DI
	LEAQ  const_Pixels(SI), BX
	VPXOR Y0, Y0, Y0; VPXOR Y1, Y1, Y1; VPXOR Y2, Y2, Y2; VPXOR Y3, Y3, Y3
	VPXOR Y4, Y4, Y4; VPXOR Y5, Y5, Y5; VPXOR Y6, Y6, Y6; VPXOR Y7, Y7, Y7

pixels: // 49 steps of 16 pixels; query q sums in Yq
	PREFETCHT0 AHEAD(SI)
	LOAD(0)
	MULADD(0, Y0); MULADD(1, Y1); MULADD(2, Y2); MULADD(3, Y3)
	MULADD(4, Y4); MULADD(5, Y5); MULADD(6, Y6); MULADD(7, Y7)
	ADDQ $16, SI
	ADDQ $(8*32), DI
	CMPQ SI, BX
	JB   pixels

	// Fold until each half of Y0 has a partial sum for each of queries 0 to 3,
	// and each half of Y4 for 4 to 7. Then add the halves.
	VPHADDD    Y1, Y0, Y0
	VPHADDD    Y3, Y2, Y2
	VPHADDD    Y5, Y4, Y4
	VPHADDD    Y7, Y6, Y6
	VPHADDD    Y2, Y0, Y0
	VPHADDD    Y6, Y4, Y4
	VPERM2I128 $0x20, Y4, Y0, Y1
	VPERM2I128 $0x31, Y4, Y0, Y2
	VPADDD     Y2, Y1, Y1
	VMOVDQU    Y1, (DX)

	ADDQ $32, DX
	DECQ CX
	JNZ  exemplar
	VZEROUPPER
	RET
