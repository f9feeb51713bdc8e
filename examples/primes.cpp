// Counts primes on four threads. It shows scopes, a value, and a program that takes the config string itself.
//
//     c++ primes.cpp -o primes -pthread $(pkg-config --cflags --libs caliper)
//     ./primes runtime-report,region.count
#include <caliper/cali-manager.h>
#include <caliper/cali.h>

#include <atomic>
#include <iostream>
#include <thread>
#include <vector>

static std::atomic<int> found { 0 };

static bool is_prime(int number)
{
    CALI_CXX_MARK_FUNCTION;
    for (int divisor = 2; divisor * divisor <= number; ++divisor)
        if (number % divisor == 0)
            return false;
    return number > 1;
}

static void search(int first, int count)
{
    cali::Annotation::Guard block(cali::Annotation("block").begin(first));
    CALI_CXX_MARK_SCOPE("search");
    for (int number = first; number < first + count; ++number)
        found += is_prime(number);
}

int main(int argc, char** argv)
{
    cali::ConfigManager manager;
    if (!manager.add(argc > 1 ? argv[1] : "")) {
        std::cerr << manager.error_msg() << '\n';
        return 2;
    }
    manager.start();

    std::vector<std::thread> workers;
    for (int block = 0; block < 4; ++block)
        workers.emplace_back(search, block * 25000, 25000);
    for (std::thread& worker : workers)
        worker.join();

    std::cout << found << " primes below 100000\n";
    manager.flush();
}
