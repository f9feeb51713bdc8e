/** Null checks by SIGSEGV, a stack overflow that is caught, safepoints, and a child process. */
public class Threads {
    static int depth(int n) { return depth(n + 1) + 1; }

    public static void main(String[] arguments) throws Exception {
        int[] nulls = { 0 };
        Thread worker = new Thread(() -> {
            for (int i = 0; i < 200000; i++) {
                try {
                    (i % 1000 == 0 ? null : "text").length();
                } catch (NullPointerException error) {
                    nulls[0]++;
                }
            }
            try {
                depth(0);
            } catch (StackOverflowError error) {
                System.out.println("overflow");
            }
        });
        worker.start();
        System.gc();
        worker.join();
        System.out.println(nulls[0] + " " + new ProcessBuilder("false").start().waitFor());
        System.exit(3);
    }
}
